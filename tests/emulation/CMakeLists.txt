# Runs the kernel tests on instruction sets that this machine may lack.

function(emulated_test test program isa emulator qemu_cpu)
  set(name ${test}.${isa})
  add_test(NAME ${name} COMMAND ${program})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
                       "TRIT_TEST_ISA=${isa};TRIT_TEST_EMULATOR=${emulator};QEMU_CPU=${qemu_cpu}")
endfunction()

if(CMAKE_CROSSCOMPILING)
  # Each set runs on a CPU that has nothing later, where a stray instruction is fatal.
  foreach(test ${kernel_tests})
    emulated_test(${test} ${test} armv8 QEMU cortex-a72)
    emulated_test(${test} ${test} dotprod QEMU neoverse-n1)
    emulated_test(${test} ${test} neon QEMU max)
  endforeach()
  return()
endif()
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
endif()

include(CheckCSourceRuns)
check_c_source_runs("int main(void) { return !__builtin_cpu_supports(\"avx2\"); }" HOST_HAS_AVX2)
if(NOT HOST_HAS_AVX2)
  message(WARNING "This CPU lacks AVX2, so no x86 vector kernels will be tested")
  return()
endif()

if(TRIT_SANITIZE AND NOT TRIT_TESTS_FULL) # instrumented, they take minutes to compile
  return()
endif()

# These objects and features.c are linked before the libraries, and so replace their namesakes.
set(cpu ${PROJECT_SOURCE_DIR}/src/compute/cpu)
add_library(simde_kernels OBJECT ${cpu}/avx512/kernels.c ${cpu}/avxvnni/kernels.c)
target_compile_options(simde_kernels PRIVATE -O1 -g1 -mavx2 -mfma -mf16c -Wno-psabi
                       -include ${CMAKE_CURRENT_SOURCE_DIR}/intrinsics.h)

if(TRIT_SANITIZE) # whole models are too slow when both emulated and instrumented
  list(REMOVE_ITEM kernel_tests test_fixtures)
endif()
foreach(test ${kernel_tests})
  add_executable(${test}_simde)
  foreach(property SOURCES INCLUDE_DIRECTORIES COMPILE_DEFINITIONS LINK_LIBRARIES)
    get_target_property(value ${test} ${property})
    set_property(TARGET ${test}_simde PROPERTY ${property} ${value})
  endforeach()
  target_sources(${test}_simde PRIVATE features.c)
  target_link_libraries(${test}_simde PRIVATE simde_kernels)
  emulated_test(${test} ${test}_simde avxvnni SIMDe "")
  emulated_test(${test} ${test}_simde avx512 SIMDe "")
endforeach()
