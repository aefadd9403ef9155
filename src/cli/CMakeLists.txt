file(GLOB sources CONFIGURE_DEPENDS *.c)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
add_executable(trit ${sources})
target_link_libraries(trit PRIVATE trit_engine trit_convert trit_hub trit_server trit_eval
                                   PkgConfig::libedit)
