# Runs the Vulkan back end on lavapipe, Mesa's software rasteriser, under the validation layers.
if(NOT TRIT_HAS_VULKAN)
  return()
endif()

find_file(TRIT_LAVAPIPE NAMES lvp_icd.${CMAKE_SYSTEM_PROCESSOR}.json lvp_icd.json
          PATH_SUFFIXES share/vulkan/icd.d)
if(NOT TRIT_LAVAPIPE)
  message(WARNING "lavapipe was not found, so the Vulkan back end will not be tested")
  return()
endif()

set(environment
    TRIT_TEST_DEVICE=vulkan VK_ICD_FILENAMES=${TRIT_LAVAPIPE}
    VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
    VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
    MESA_SHADER_CACHE_DIR=${CMAKE_BINARY_DIR}/shader-cache)

# vulkan_test(NAME COMMAND...) fails if the layers say anything. lavapipe takes every core.
function(vulkan_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" RESOURCE_LOCK lavapipe
                       LABELS vulkan FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)")
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ../unit)
  target_link_libraries(${name} PRIVATE trit_model PkgConfig::cmocka)
  vulkan_test(${name} ${name})
endforeach()
