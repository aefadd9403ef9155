trit_layer(server USES engine hub image PACKAGES libevent libevent_pthreads libcrypto libcurl)

include(page/page.cmake)
