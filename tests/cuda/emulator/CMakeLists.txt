# A stand-in for NVIDIA's libcuda.so.1, which runs the kernels' own source on the CPU.
enable_language(CXX)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

# The project's flags are for C, and its sanitizers cannot follow a switch of stacks.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "")
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1")

add_library(cuda_emulator_options INTERFACE)
target_compile_options(cuda_emulator_options INTERFACE
                       -std=c++17 -Wall -Wextra -Wshadow $<$<BOOL:${TRIT_WERROR}>:-Werror>
                       -ffp-contract=off -fno-math-errno -fno-strict-aliasing -fwrapv
                       -fvisibility=hidden -fcf-protection=none -mavx2 -mfma -mf16c)
target_include_directories(cuda_emulator_options SYSTEM INTERFACE ${TRIT_CUDA_HEADERS})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cuda_emulator_driver OBJECT ${sources})
target_link_libraries(cuda_emulator_driver PUBLIC cuda_emulator_options PkgConfig::zstd
                      Threads::Threads ${CMAKE_DL_LIBS})

# emulator(TARGET FOLDER KERNEL...) makes FOLDER/libcuda.so.1 in the build folder. traps.cpp handles
# the sanitizer's checks, which are of those faults that a card and a CPU treat differently.
function(emulator target folder)
  set(checks -fsanitize=alignment,bounds,shift-exponent -fno-sanitize-recover=all)
  set(intrinsics ${CMAKE_CURRENT_SOURCE_DIR}/intrinsics.h)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX
                              COMPILE_OPTIONS "-include;${intrinsics};${checks}")
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE cuda_emulator_driver)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs
                      LINKER:-z,nodelete LINKER:-soname,libcuda.so.1)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${folder})
endfunction()

file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/compute/gpu/cuda/kernels/*.cu)
emulator(cuda_emulator cuda-emulator ${kernels})
emulator(cuda_emulator_probes cuda-emulator/probes ${CMAKE_CURRENT_SOURCE_DIR}/../probes.cu)
