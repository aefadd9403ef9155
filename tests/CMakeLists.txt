pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

if(WIN32)
  add_subdirectory(windows)
  return()
endif()

# These go through the instruction sets, and emulation/ runs them on those that this CPU lacks.
set(kernel_tests test_attention test_float_kernels test_product_kernels test_fixtures)

# unit/LAYER/test_NAME.c is one cmocka program, linked with that layer.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*/test_*.c)
foreach(source ${unit_tests})
  cmake_path(GET source STEM name)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME layer)
  if(TARGET trit_${layer})
    add_executable(${name} ${source})
    target_include_directories(${name} PRIVATE unit)
    target_compile_definitions(${name} PRIVATE TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data"
                               $<$<BOOL:${CMAKE_CROSSCOMPILING}>:TEST_UNDER_QEMU>)
    target_link_libraries(${name} PRIVATE trit_${layer} PkgConfig::cmocka)
    # The vision tower has no kernels of its own, and its references take minutes to emulate.
    if(NOT (CMAKE_CROSSCOMPILING AND (name IN_LIST kernel_tests OR name STREQUAL "test_vision")))
      add_test(NAME ${name} COMMAND ${name})
    endif()
  endif()
endforeach()

if(TARGET trit_model)
  add_subdirectory(emulation)
  add_subdirectory(gpu)
  add_subdirectory(vulkan)
  add_subdirectory(cuda)
  add_executable(bench_vision ../bench/vision.c)
  target_link_libraries(bench_vision PRIVATE trit_model)
endif()

if(TARGET trit_chat)
  add_executable(library_client tools/library_client.c)
  target_link_libraries(library_client PRIVATE trit_chat)
endif()

# ThreadSanitizer cannot start behind another allocator.
if(TARGET trit_chat AND NOT TRIT_SANITIZE STREQUAL "thread")
  add_subdirectory(scarcity)
endif()

if(TARGET trit_text)
  add_subdirectory(fuzz)
endif()
