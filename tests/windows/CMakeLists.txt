# The unit tests of a build for Windows, which Wine runs. Those of the other systems are here if they
# depend on the system, on its C library or on its calling convention.
set(tests base/test_os base/test_ledger base/test_json format/test_codec text/test_jinja
          text/test_grammar compute/test_attention compute/test_float_kernels
          compute/test_product_kernels model/test_fixtures image/test_fit engine/test_session)

add_custom_target(windows_tests DEPENDS trit library_client)

function(windows_test source layer)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ../unit)
  target_compile_definitions(${name} PRIVATE TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
  target_link_libraries(${name} PRIVATE trit_${layer} PkgConfig::cmocka)
  add_dependencies(windows_tests ${name})
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/scripts/wine.sh run $<TARGET_FILE:${name}>)
endfunction()

foreach(test ${tests})
  cmake_path(GET test PARENT_PATH layer)
  windows_test(../unit/${test}.c ${layer})
endforeach()
windows_test(test_windows.c base)
# The kernels' own tests have compared the other sets with this one.
set_tests_properties(test_fixtures PROPERTIES ENVIRONMENT TRIT_TEST_ISA=avx2)

# This one is linked with the DLL.
add_executable(library_client ../tools/library_client.c)
target_link_libraries(library_client PRIVATE libtrit_shared PkgConfig::base_packages)
