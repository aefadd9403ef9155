# The tests that hold for every driver. The folders vulkan and cuda run them, each on its stand-in.
if(NOT (TRIT_HAS_CUDA OR TRIT_HAS_VULKAN) OR NOT TARGET trit_engine)
  return()
endif()

add_library(gpu_test_support STATIC drivers.c)
target_include_directories(gpu_test_support PUBLIC . ../unit)
target_link_libraries(gpu_test_support PUBLIC trit_engine PkgConfig::cmocka)
target_compile_definitions(gpu_test_support PRIVATE $<$<BOOL:${TRIT_HAS_CUDA}>:TRIT_HAS_CUDA>
                           $<$<BOOL:${TRIT_HAS_VULKAN}>:TRIT_HAS_VULKAN>)

function(gpu_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE gpu_test_support)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  gpu_program(${name} ${source})
endforeach()

# gpu_test(NAME PROGRAM PATTERN [ARGUMENT...]) adds the test NAME.DRIVER, which runs the program's
# tests that match. It fails if none ran, or if the output matches `complaints`. The caller sets that,
# and `driver`, `environment` and any further `properties`.
function(gpu_test name program pattern)
  add_test(NAME ${name}.${driver} COMMAND ${program} ${ARGN})
  set_tests_properties(${name}.${driver} PROPERTIES LABELS ${driver} ${properties}
                       ENVIRONMENT "${environment};TRIT_TEST_DEVICE=${driver};TRIT_TEST_ONLY=${pattern}"
                       FAIL_REGULAR_EXPRESSION "${complaints};Running 0 test")
endfunction()

# The same, but skipped unless TRIT_TEST_FULL is set.
function(long_gpu_test name program pattern)
  gpu_test(${name} sh ${pattern} -c "test -z \"$TRIT_TEST_FULL\" && exit 77 || exec \"$0\" \"$@\""
           $<TARGET_FILE:${program}> ${ARGN})
  set_tests_properties(${name}.${driver} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 7200)
endfunction()
