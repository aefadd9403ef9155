file(GLOB sources CONFIGURE_DEPENDS *.c)
if(WIN32)
  list(FILTER sources EXCLUDE REGEX "/editor\\.c$")
else()
  list(FILTER sources EXCLUDE REGEX "/editor_console\\.c$")
endif()
add_executable(trit ${sources})
target_link_libraries(trit PRIVATE trit_hub trit_server trit_bench trit_convert trit_doctor
                                   trit_eval trit_launch trit_perplexity trit_validate)
if(NOT WIN32) # whose console edits lines itself
  pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
  target_link_libraries(trit PRIVATE PkgConfig::libedit)
endif()
trit_embed(trit cli_assets ${CMAKE_CURRENT_SOURCE_DIR}/assets)

find_library(TRIT_SPAWN android-spawn) # Termux has posix_spawn() in a library of its own
if(TRIT_SPAWN)
  target_link_libraries(trit PRIVATE ${TRIT_SPAWN})
endif()
