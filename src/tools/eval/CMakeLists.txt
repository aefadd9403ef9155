trit_layer(eval USES launch hub image text PACKAGES libpcre2-8 libpng zlib)
trit_embed(trit_eval eval_assets ${CMAKE_CURRENT_SOURCE_DIR}/assets)
