trit_layer(compute USES format)

# Each folder of kernels is compiled for its instruction set, and only on its architecture.
function(instruction_set folder processors)
  file(GLOB sources cpu/${folder}/*.c)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES ${processors})
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${ARGN}")
  else()
    set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endfunction()

instruction_set(avx2 "x86_64|AMD64" -mavx2 -mfma -mf16c)

# The kernels order their sums to fit the registers, and GCC would reorder them.
target_compile_options(trit_compute PRIVATE "$<$<C_COMPILER_ID:GNU>:-fno-tree-reassoc;-fno-tree-ter>"
                                            $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
