# It runs before a sanitizer has started, so it is never instrumented.
add_library(scarcity SHARED scarcity.c)
target_compile_options(scarcity PRIVATE -fno-sanitize=all)
target_link_options(scarcity PRIVATE -fno-sanitize=all)
target_link_libraries(scarcity PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(scarcity PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

add_executable(test_scarcity test_scarcity.c)
target_include_directories(test_scarcity PRIVATE ../unit)
target_compile_definitions(test_scarcity PRIVATE TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
target_link_libraries(test_scarcity PRIVATE trit_chat PkgConfig::cmocka ${CMAKE_DL_LIBS})
add_dependencies(test_scarcity scarcity)
add_test(NAME test_scarcity COMMAND ${CMAKE_COMMAND} -E env LD_PRELOAD=$<TARGET_FILE:scarcity>
                                    ASAN_OPTIONS=verify_asan_link_order=0:quarantine_size_mb=16 $<TARGET_FILE:test_scarcity>)
