if(NOT WIN32) # There, libevent's threads are in its main library.
  set(event_threads libevent_pthreads)
endif()
trit_layer(server USES chat hub PACKAGES libevent ${event_threads} libcurl)

include(page/page.cmake)
