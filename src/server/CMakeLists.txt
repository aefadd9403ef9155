trit_layer(server USES chat hub PACKAGES libevent libevent_pthreads libcrypto libcurl)

include(page/page.cmake)
