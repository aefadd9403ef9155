# cmake -DTABLE=name -DFOLDER=folder -DNAMES=file,file -DOUT=file.c -P embed.cmake
# Writes those files of the folder as a table of assets.h.

string(REPLACE "," ";" names "${NAMES}")
file(WRITE ${OUT} "#include \"server/page/assets.h\"\n\nconst struct asset ${TABLE}[] = {\n")
foreach(name IN LISTS names)
  set(path ${FOLDER}/${name})
  file(SIZE ${path} size)
  file(SHA1 ${path} hash)
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" text "${hex}")
  file(APPEND ${OUT} "{\"${name}\", \"\\\"${hash}\\\"\", \"${text}\", ${size}},\n")
endforeach()
file(APPEND ${OUT} "{0},\n};\n")
