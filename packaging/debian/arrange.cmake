# CPack runs this on the files that it is about to pack. It puts them as Debian wants them.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()

set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
if(EXISTS ${share}/man/man1/trit.1)
  execute_process(COMMAND gzip -9n ${share}/man/man1/trit.1 COMMAND_ERROR_IS_FATAL ANY)
endif()
