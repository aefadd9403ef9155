trit_layer(image USES text PACKAGES libjpeg libpng libwebpdemux libwebp libexif)

# giflib's own releases have no pkg-config file.
find_package(GIF 5.1 REQUIRED)
target_link_libraries(trit_image PRIVATE GIF::GIF)
