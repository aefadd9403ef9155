trit_layer(server USES chat hub PACKAGES libevent libevent_pthreads libcurl)

include(page/page.cmake)
