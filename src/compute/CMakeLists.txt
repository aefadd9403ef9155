trit_layer(compute USES format)

# For a driver's build.cmake. Enters the driver in the table and sets TRIT_HAS_<API>; or, given a
# reason why not, leaves its sources out.
function(gpu_driver api why_not)
  string(TOUPPER TRIT_HAS_${api} has)
  if(why_not)
    message(NOTICE "Building without the ${api} back end: ${why_not}")
    file(GLOB sources ${CMAKE_CURRENT_LIST_DIR}/*.c)
    set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
    set(${has} OFF CACHE INTERNAL "")
  else()
    set_property(SOURCE gpu/gpu.c APPEND PROPERTY COMPILE_DEFINITIONS ${has})
    set(${has} ON CACHE INTERNAL "")
  endif()
endfunction()

include(gpu/cuda/build.cmake)
include(gpu/vulkan/build.cmake)

# Tracking the variables of unrolled kernels would take several times as long as compiling them.
if(NOT TRIT_TARGET) # A build by zig has no debugging information at all.
  set(lines_only $<$<CONFIG:Release>:-g1>)
endif()

# They have no state and never synchronise, and ThreadSanitizer would make them fifty times slower.
if(TRIT_SANITIZE)
  set(sanitized -O2 -fno-sanitize=thread)
endif()

# Each folder of kernels is compiled for its instruction set, and only on its architecture.
function(instruction_set folder processors)
  file(GLOB sources cpu/${folder}/*.c)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES ${processors})
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${lines_only};${sanitized};${ARGN}")
  else()
    set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endfunction()

set(x86 "x86_64|AMD64")
set(avx2 -mavx2 -mfma -mf16c)
instruction_set(avx2 ${x86} ${avx2})
instruction_set(avxvnni ${x86} ${avx2} -mavxvnni)
instruction_set(avx512 ${x86} ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)

set(arm "aarch64|arm64")
set(TRIT_ARMV8_2 -march=armv8.2-a CACHE STRING "The compiler's option for Armv8.2, to which features are added")
instruction_set(armv8 ${arm})
instruction_set(dotprod ${arm} ${TRIT_ARMV8_2}+dotprod)
instruction_set(neon ${arm} ${TRIT_ARMV8_2}+dotprod+i8mm)

# The kernels order their sums to fit the registers, and GCC would reorder them.
target_compile_options(trit_compute PRIVATE "$<$<C_COMPILER_ID:GNU>:-fno-tree-reassoc;-fno-tree-ter;-fno-schedule-insns2>"
                                            $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)

# On Arm it also schedules before it allocates registers, and then runs out of them. The pass after
# that stays, for the cores that run in order.
if(CMAKE_SYSTEM_PROCESSOR MATCHES ${arm})
  target_compile_options(trit_compute PRIVATE
                         "$<$<C_COMPILER_ID:GNU>:-fno-schedule-insns;-fschedule-insns2>")
endif()
