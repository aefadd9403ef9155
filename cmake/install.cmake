# What is installed besides the library, and the packages that hold it all. scripts/uninstall.sh
# names the same files.

set(data ${CMAKE_INSTALL_DATADIR})

install(TARGETS trit)
if(NOT WIN32)
  install(FILES packaging/completions/trit.bash RENAME trit DESTINATION ${data}/bash-completion/completions)
  install(FILES packaging/completions/trit.zsh RENAME _trit DESTINATION ${data}/zsh/site-functions)
  install(FILES packaging/completions/trit.fish DESTINATION ${data}/fish/vendor_completions.d)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  install(FILES packaging/trit.service DESTINATION lib/systemd/system)
endif()

install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs examples deploy TYPE DOC OPTIONAL USE_SOURCE_PERMISSIONS PATTERN build EXCLUDE)

# The program holds the chat page's libraries, so their licences go with it.
file(READ LICENSE own_licence)
get_target_property(server_folder trit_server BINARY_DIR)
file(READ ${server_folder}/web/lib/licences.txt embedded_licences)
if(embedded_licences)
  string(PREPEND embedded_licences
         "\nThe chat page in the program embeds marked, DOMPurify, highlight.js and KaTeX, under these terms.\n\n")
endif()
file(CONFIGURE OUTPUT ${made}/copyright CONTENT "@own_licence@@embedded_licences@" @ONLY)
install(FILES ${made}/copyright TYPE DOC)

add_custom_target(installable ALL)
add_dependencies(installable trit libtrit_shared)
if(TRIT_TARGET) # scripts/dist.sh adds the man page, and packs the installed tree.
  return()
endif()

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(NOTICE "Building without the man page, which the program writes: this is a cross build")
else()
  add_custom_command(OUTPUT ${made}/trit.1 COMMAND trit --manual > ${made}/trit.1 DEPENDS trit
                     COMMENT "Writing the man page" VERBATIM)
  add_custom_target(manual DEPENDS ${made}/trit.1)
  add_dependencies(installable manual)
  install(FILES ${made}/trit.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
add_dependencies(installable libtrit_static)

# Packages

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME trit-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
string(TOLOWER ${CPACK_PACKAGE_FILE_NAME} CPACK_PACKAGE_FILE_NAME)
set(CPACK_PACKAGE_DIRECTORY ${CMAKE_BINARY_DIR}/dist)
set(CPACK_PACKAGE_CONTACT "The trit authors" CACHE STRING "Who maintains the packages")
set(CPACK_PACKAGE_DESCRIPTION
    "trit runs PrismML's Bonsai models on the CPU or a GPU. It chats in a
terminal, and serves a chat page and the OpenAI, Anthropic and llama-server
APIs. This package has the program, the C library and its header.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_VERBATIM_VARIABLES ON)
include(packaging/debian/package.cmake)
include(CPack)
