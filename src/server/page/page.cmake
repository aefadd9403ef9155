# Embeds web/ and the page's third-party libraries in trit_server.

set(TRIT_WEB_LIBRARIES "" CACHE PATH
    "A folder with the chat page's libraries (see docs/chat-page.md); empty for Debian's")

# join_files(OUT [FILE...]) leaves OUT alone if it would not change.
function(join_files out)
  file(WRITE ${out}.new "")
  foreach(path IN LISTS ARGN)
    file(READ ${path} text)
    string(REGEX REPLACE "//# sourceMappingURL=[A-Za-z.]*" "" text "${text}")
    file(APPEND ${out}.new "${text}\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endforeach()
  configure_file(${out}.new ${out} COPYONLY)
endfunction()

# Gathers the libraries under `stage`. Without all four, the page's files for them are empty.
function(stage_libraries stage)
  if(TRIT_WEB_LIBRARIES)
    get_filename_component(katex ${TRIT_WEB_LIBRARIES} ABSOLUTE)
    set(scripts marked.min.js purify.min.js highlight.min.js katex.min.js)
    list(TRANSFORM scripts PREPEND ${katex}/)
    file(GLOB licences ${katex}/LICEN[CS]E*)
  else()
    set(katex /usr/share/javascript/katex)
    set(scripts /usr/share/javascript/marked/marked.min.js
                /usr/share/nodejs/dompurify/dist/purify.min.js
                /usr/share/javascript/highlight.js/highlight.min.js ${katex}/katex.min.js)
    set(licences libjs-marked node-dompurify libjs-highlight.js libjs-katex)
    list(TRANSFORM licences REPLACE ".+" "/usr/share/doc/\\0/copyright")
    list(APPEND licences /usr/share/common-licenses/Apache-2.0)
  endif()
  set(styles ${katex}/katex.min.css)
  file(GLOB fonts ${katex}/fonts/*.woff2)

  foreach(path IN LISTS scripts styles licences)
    if(NOT EXISTS ${path})
      message(WARNING "${path} is missing, so the chat page will show plain text; "
                      "see docs/chat-page.md")
      foreach(name scripts styles licences fonts)
        set(${name} "")
      endforeach()
      break()
    endif()
  endforeach()
  join_files(${stage}/lib/libraries.js ${scripts})
  join_files(${stage}/lib/katex.css ${styles})
  join_files(${stage}/lib/licences.txt ${licences})
  foreach(path IN LISTS fonts)
    get_filename_component(name ${path} NAME)
    configure_file(${path} ${stage}/lib/fonts/${name} COPYONLY)
  endforeach()
endfunction()

stage_libraries(${CMAKE_CURRENT_BINARY_DIR}/web)
trit_embed(trit_server page_libraries ${CMAKE_CURRENT_BINARY_DIR}/web)
trit_embed(trit_server page_files ${PROJECT_SOURCE_DIR}/web)
