# Runs the Vulkan back end on lavapipe, Mesa's software rasteriser, under the validation layers.
if(NOT TRIT_HAS_VULKAN OR NOT TARGET trit_engine)
  return()
endif()

find_file(TRIT_LAVAPIPE NAMES lvp_icd.${CMAKE_SYSTEM_PROCESSOR}.json lvp_icd.json
          PATH_SUFFIXES share/vulkan/icd.d)
if(NOT TRIT_LAVAPIPE)
  message(WARNING "lavapipe was not found, so the Vulkan back end will not be tested")
  return()
endif()

# Compiling shaders takes most of the time, and less without LLVM's optimiser.
set(environment
    GALLIVM_PERF=nopt LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.txt
    TRIT_TEST_DEVICE=vulkan VK_ICD_FILENAMES=${TRIT_LAVAPIPE}
    VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
    VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
    MESA_SHADER_CACHE_DIR=${PROJECT_SOURCE_DIR}/build/shader-cache)

# vulkan_test(NAME PROGRAM PATTERN) runs the program's tests that match, and fails if the layers say
# anything or no test ran. lavapipe takes every core.
function(vulkan_test name program pattern)
  add_test(NAME ${name} COMMAND ${program} ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment};TRIT_TEST_ONLY=${pattern}"
                       RESOURCE_LOCK lavapipe COST 100 LABELS vulkan
                       FAIL_REGULAR_EXPRESSION "Validation (Error|Warning);Running 0 test")
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ../unit)
  target_link_libraries(${name} PRIVATE trit_engine PkgConfig::cmocka)
endforeach()

# The same, but skipped unless TRIT_TEST_FULL is set.
function(long_vulkan_test name program pattern)
  vulkan_test(${name} sh ${pattern} -c "test -z \"$TRIT_TEST_FULL\" && exit 77 || exec \"$0\""
              $<TARGET_FILE:${program}>)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 7200)
endfunction()

# The sanitizers see only the host's code, which these two run.
if(TRIT_SANITIZE)
  vulkan_test(test_vulkan_engine test_vulkan_engine *)
  vulkan_test(test_vulkan_device test_vulkan_device *)
  return()
endif()

vulkan_test(test_vulkan_layers_speak test_vulkan_device * hazard)
set_tests_properties(test_vulkan_layers_speak PROPERTIES FAIL_REGULAR_EXPRESSION VUID
                     PASS_REGULAR_EXPRESSION SYNC-HAZARD-WRITE-AFTER-WRITE)
vulkan_test(test_vulkan_kernels test_vulkan_kernels *)
vulkan_test(test_vulkan_step test_vulkan_step *)
vulkan_test(test_fixtures.vulkan test_fixtures *match_transformers)
# This one stays small in the full tests.
vulkan_test(test_interleaving.vulkan env test_dense -u TRIT_TEST_FULL $<TARGET_FILE:test_interleaving>)
long_vulkan_test(test_interleaving_hybrid.vulkan test_interleaving *quantised_kv)
long_vulkan_test(test_vulkan_device test_vulkan_device *)
long_vulkan_test(test_drafters.vulkan test_drafters *oracles)
long_vulkan_test(test_vision.vulkan test_vision a_small_tower*)
