trit_layer(launch USES console engine hub)
trit_embed(trit_launch launch_assets ${CMAKE_CURRENT_SOURCE_DIR}/assets)
