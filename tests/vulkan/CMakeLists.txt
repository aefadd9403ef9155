# Runs the Vulkan back end on lavapipe, Mesa's software rasteriser, under the validation layers.
if(NOT TRIT_HAS_VULKAN OR NOT TARGET trit_engine)
  return()
endif()

# These read the shaders, and need no device.
if(NOT TRIT_SANITIZE)
  add_test(NAME test_shaders.vulkan
           COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/test_shaders.py)
  string(JOIN " " flags ${TRIT_GLSL_FLAGS})
  set_tests_properties(test_shaders.vulkan PROPERTIES LABELS vulkan ENVIRONMENT
    "GLSLC=${TRIT_GLSLC};GLSL_FLAGS=${flags};GLSL_METAL_FLAGS=${TRIT_GLSL_METAL_FLAGS}")
endif()

find_file(TRIT_LAVAPIPE NAMES lvp_icd.${CMAKE_SYSTEM_PROCESSOR}.json lvp_icd.json
          PATH_SUFFIXES share/vulkan/icd.d)
if(NOT TRIT_LAVAPIPE)
  message(WARNING "lavapipe was not found, so the Vulkan back end will not be tested")
  return()
endif()

# tests/e2e/test_gpu.py puts this in the program's way.
find_library(TRIT_VULKAN_LOADER libvulkan.so.1 REQUIRED)
add_library(losing_loader MODULE losing_loader.c)
target_compile_definitions(losing_loader PRIVATE REAL_LOADER="${TRIT_VULKAN_LOADER}")
target_link_libraries(losing_loader PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(losing_loader PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/losing-loader)

# Compiling shaders takes most of the time, and less without LLVM's optimiser.
set(environment
    GALLIVM_PERF=nopt LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.txt
    VK_ICD_FILENAMES=${TRIT_LAVAPIPE}
    VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
    VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
    MESA_SHADER_CACHE_DIR=${PROJECT_SOURCE_DIR}/build/shader-cache)

# A test fails if the layers say anything. lavapipe takes every core.
set(driver vulkan)
set(complaints "Validation (Error|Warning)")
set(properties RESOURCE_LOCK lavapipe COST 100)

gpu_program(test_lavapipe test_lavapipe.c)
gpu_program(test_vulkan_driver test_vulkan_driver.c)
gpu_program(test_variants test_variants.c)

# The sanitizers see only the host's code, which these run.
gpu_test(test_lavapipe test_lavapipe *)
gpu_test(test_vulkan_driver test_vulkan_driver *)
if(TRIT_SANITIZE)
  gpu_test(test_gpu_engine test_gpu_engine *)
  gpu_test(test_gpu_device test_gpu_device *)
  return()
endif()

gpu_test(test_layers_speak test_lavapipe * hazard)
set_tests_properties(test_layers_speak.vulkan PROPERTIES FAIL_REGULAR_EXPRESSION VUID
                     PASS_REGULAR_EXPRESSION SYNC-HAZARD-WRITE-AFTER-WRITE)
gpu_test(test_gpu_kernels test_gpu_kernels *)
gpu_test(test_variants test_variants * 3)
gpu_test(test_select test_select *)
gpu_test(test_stages test_stages *hybrid)
gpu_test(test_gpu_step test_gpu_step *)
gpu_test(test_fixtures test_fixtures *match_transformers)
# This one stays small in the full tests.
gpu_test(test_interleaving env test_dense -u TRIT_TEST_FULL $<TARGET_FILE:test_interleaving>)
long_gpu_test(test_interleaving_hybrid test_interleaving *quantised_kv)
long_gpu_test(test_gpu_device test_gpu_device *)
long_gpu_test(test_self_check test_self_check *)
long_gpu_test(test_drafters test_drafters *oracles)
long_gpu_test(test_vision test_vision a_small_tower*)

# lavapipe's vector width sets the size of its subgroups, and only a recent one has cooperative
# matrices. The validation layers are too old for those.
set(usual ${environment})
foreach(width 128 512)
  set(environment ${usual} LP_NATIVE_VECTOR_WIDTH=${width})
  long_gpu_test(test_variants_${width} test_variants *bit 3)
endforeach()
if(TRIT_RECENT_LAVAPIPE)
  list(FILTER usual EXCLUDE REGEX "^VK_")
  set(environment ${usual} LP_NATIVE_VECTOR_WIDTH=256 VK_ICD_FILENAMES=${TRIT_RECENT_LAVAPIPE})
  gpu_test(test_matrices test_variants *bit 7)
endif()
