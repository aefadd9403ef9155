# trit_embed(TARGET TABLE FOLDER) puts the files under FOLDER in the target, as the `struct asset`
# array TABLE of base/asset.h. The build runs this same file as a script, to write the array.

if(CMAKE_SCRIPT_MODE_FILE)
  string(REPLACE "," ";" names "${NAMES}")
  file(WRITE ${OUT} "#include \"base/asset.h\"\n\nconst struct asset ${TABLE}[] = {\n")
  foreach(name IN LISTS names)
    set(path ${FOLDER}/${name})
    file(SIZE ${path} size)
    file(SHA1 ${path} hash)
    file(READ ${path} hex HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" text "${hex}")
    file(APPEND ${OUT} "{\"${name}\", \"\\\"${hash}\\\"\", {\"${text}\", ${size}}},\n")
  endforeach()
  file(APPEND ${OUT} "{0},\n};\n")
  return()
endif()

function(trit_embed target table folder)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*)
  # Not what editors, Python and the like leave beside them.
  list(FILTER names INCLUDE REGEX "^[A-Za-z0-9_/-]+\\.(1|css|html|js|jsonl|png|py|svg|txt|woff2)$")
  list(TRANSFORM names PREPEND ${folder}/ OUTPUT_VARIABLE paths)
  list(JOIN names "," joined)
  set(out ${CMAKE_CURRENT_BINARY_DIR}/${table}.c)
  add_custom_command(
    OUTPUT ${out}
    COMMAND ${CMAKE_COMMAND} -DTABLE=${table} -DFOLDER=${folder} -DNAMES=${joined} -DOUT=${out}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${paths} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  target_sources(${target} PRIVATE ${out})
endfunction()
