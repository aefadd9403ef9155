# How each dependency is built: as a static library, with only the parts that trit uses. A recipe
# runs in an empty folder, reads $source and installs in $prefix.
# shellcheck shell=bash disable=SC2154 # cross.sh sets the variables.

# Prints the source packages that $target needs. Each line is built in order, and beside the others.
dependency_chains() {
    case $target in
    linux-*) printf '%s\n' "openssl curl" "ncurses libedit" ;;
    macos-*) printf '%s\n' curl libedit ;;
    windows-*) echo curl ;;
    esac
    printf '%s\n' libevent pcre2 libjpeg-turbo "zlib libpng1.6" libwebp jansson utf8proc giflib libexif cmocka
}

# with_cmake [OPTION...] configures, and builds $cmake_target or else installs.
with_cmake() {
    cmake -S "$source" -B . -G Ninja -Wno-dev -DCMAKE_TOOLCHAIN_FILE="$root/cmake/zig.cmake" \
        -DTRIT_TARGET="$target" -DTRIT_CROSS_CACHE="$cache" -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_C_FLAGS_RELEASE="$CFLAGS" -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib \
        -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF "$@"
    cmake --build . --parallel "$(cores)" --target "${cmake_target:-install}"
}

# from_files LIBRARY OPTIONS FILE... compiles the files of a library that needs no configuring.
from_files() {
    local library=$1 options=$2
    shift 2
    # shellcheck disable=SC2086 # lists of options
    printf '%s\0' "$@" | xargs -0 -n 1 -P "$(cores)" "$CC" $CFLAGS $options -I. -I"$source" -I"$prefix/include" -c
    rm -f "$prefix/lib/lib$library.a"
    "$AR" rcs "$prefix/lib/lib$library.a" ./*.o*
}

# install_headers FOLDER FILE...
install_headers() {
    install -D -m 644 -t "$prefix/include/$1" "${@:2}"
}

# describe NAME LIBS [CFLAGS] writes a file for pkg-config.
describe() {
    printf 'Name: %s\nDescription:\nVersion: 0\nLibs: -L%s %s\nCflags: -I%s %s\n' \
        "$1" "${prefix// /\\ }/lib" "$2" "${prefix// /\\ }/include" "${3:-}" >"$prefix/lib/pkgconfig/$1.pc"
}

# apple_stub LIBRARY VERSION describes to the linker a library that macOS has. It reads the names
# of the functions from standard input.
apple_stub() {
    cat >"$prefix/lib/lib$1.tbd" <<END
--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos ]
install-name: /usr/lib/lib$1.$2.dylib
exports:
  - targets: [ arm64-macos ]
    symbols: [ $(sort -u | sed 's/^/_/' | paste -sd,) ]
...
END
    describe "lib$1" "-l$1"
}

recipe_cmocka() {
    with_cmake -DWITH_EXAMPLES=OFF
}

recipe_curl() {
    if [[ $target == macos-* ]]; then
        install_headers curl "$source"/include/curl/*.h
        grep '^curl_' "$source/lib/libcurl.def" | apple_stub curl 4
        return
    fi
    local tls=(-DCURL_USE_OPENSSL=ON -DCURL_CA_BUNDLE=none -DCURL_CA_PATH=none)
    [[ $target != windows-* ]] || tls=(-DCURL_USE_SCHANNEL=ON -DENABLE_UNICODE=ON)
    with_cmake "${tls[@]}" -DHTTP_ONLY=ON -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=40 \
        -D{BUILD_{CURL_EXE,EXAMPLES,LIBCURL_DOCS,MISC_DOCS},ENABLE_CURL_MANUAL,PICKY_COMPILER}=OFF \
        -D{CURL_{ZLIB,BROTLI,ZSTD,USE_LIBPSL,USE_LIBSSH2},USE_{LIBIDN2,NGHTTP2}}=OFF \
        -DCURL_DISABLE_{ALTSVC,AWS,COOKIES,DOH,HSTS,MIME,NETRC,NTLM,OPENSSL_AUTO_LOAD_CONFIG,SRP,WEBSOCKETS}=ON
}

recipe_giflib() {
    from_files gif "" "$source"/{dgif_lib,gif_err,gif_hash,gifalloc,openbsd-reallocarray}.c
    install_headers . "$source/gif_lib.h"
}

recipe_jansson() {
    with_cmake -DJANSSON_{BUILD_DOCS,EXAMPLES}=OFF -DJANSSON_WITHOUT_TESTS=ON
}

recipe_libedit() {
    local terminal=-ltermcap
    if [[ $target == macos-* ]]; then # Its own libedit is too old, but its terminal database will do.
        echo 'int tgetent(char *, const char *), tgetflag(const char *), tgetnum(const char *),
              tputs(const char *, int, int (*)(int));
              char *tgetstr(const char *, char **), *tgoto(const char *, int, int);' >"$prefix/include/termcap.h"
        grep -oP '\bt\w+' "$prefix/include/termcap.h" | apple_stub ncurses 5.4
        terminal=-lncurses
    fi
    CPPFLAGS="-I$prefix/include -D__STDC_ISO_10646__=201706L" LDFLAGS=-L$prefix/lib \
        "$source/configure" --host="$host" --prefix="$prefix" --disable-{shared,examples}
    local keep=(-o Makefile -o ../config.h) # Debian's patches would have Automake make these again.
    make -C src -j "$(cores)" "${keep[@]}" AM_MAKEFLAGS="${keep[*]}" install
    describe libedit "-ledit $terminal"
}

recipe_libevent() {
    local threads="-levent_pthreads" system=""
    [[ $target != windows-* ]] || threads="" system="-lws2_32 -liphlpapi -lbcrypt -lshell32"
    with_cmake -DEVENT__LIBRARY_TYPE=STATIC \
        -DEVENT__DISABLE_{BENCHMARK,DEBUG_MODE,GCC_WARNINGS,OPENSSL,REGRESS,SAMPLES,TESTS}=ON
    describe libevent "-levent_extra -levent_core $system"
    describe libevent_pthreads "$threads -levent_core" # On Windows, the core has the threads.
}

recipe_libexif() {
    echo '#include <stdint.h>' >_stdint.h
    printf '#define %s\n' NO_VERBOSE_TAG_{DATA,STRINGS} 'GETTEXT_PACKAGE "libexif"' >config.h
    install_headers libexif "$source"/libexif/exif-*.h _stdint.h
    from_files exif "" "$source"/libexif/{.,*}/*.c
    describe libexif -lexif
}

recipe_libjpeg-turbo() {
    local simd=OFF # That of x86 needs NASM.
    [[ $target == *-x86_64 ]] || simd=ON
    cmake_target=jpeg-static with_cmake -D{ENABLE_SHARED,WITH_TURBOJPEG}=OFF -DWITH_SIMD=$simd
    install_headers . jconfig.h "$source"/{jerror,jmorecfg,jpeglib}.h
    cp libjpeg.a "$prefix/lib/"
    describe libjpeg -ljpeg
}

recipe_libpng1.6() {
    cp "$source/scripts/pnglibconf.h.prebuilt" pnglibconf.h
    from_files png -DPNG_ARM_NEON_OPT=0 "$source"/png{,error,get,mem,pread,read,set,trans,write,{r,w}{io,tran,util}}.c
    install_headers . pnglibconf.h "$source"/png{,conf}.h
    describe libpng "-lpng -lz"
}

recipe_libwebp() {
    local file files=()
    for file in "$source"/src/{dec,demux,dsp,utils}/*.c; do
        [[ ${file##*/} =~ enc|cost|ssim|mips|msa|bit_writer ]] || files+=("$file")
    done
    from_files webp -DWEBP_EXTERN=extern "${files[@]}"
    install_headers webp "$source"/src/webp/{decode,demux,mux_types,types}.h
    describe libwebp -lwebp
    describe libwebpdemux -lwebp
}

# Only the terminal database's reader, for libedit. It looks where distributions keep the database.
recipe_ncurses() {
    "$source/configure" --host="$host" --with-build-cc=cc --with-termlib \
        --prefix=/usr --with-terminfo-dirs=/etc/terminfo:/lib/terminfo:/usr/share/terminfo \
        --disable-widec --without-{ada,cxx,cxx-binding,debug,dlsym,gpm,manpages,progs,tests}
    make -C include
    make -C ncurses -j "$(cores)" ../lib/libtinfo.a
    install_headers . include/{curses,ncurses_dll,termcap,term,unctrl}.h
    cp lib/libtinfo.a "$prefix/lib/libtermcap.a"
}

# A client of TLS 1.2 and 1.3, and the hashes. It reads no configuration and loads no module.
recipe_openssl() {
    export PATH=$prefix/tools:$PATH CC=cc # The library records the compiler's name, which must hold no folder.
    "$source/Configure" "$target" --prefix=/usr --libdir=lib --openssldir=/etc/ssl \
        no-{apps,autoload-config,docs,dso,engine,legacy,module,shared,tests} \
        no-{aria,argon2,bf,blake2,camellia,cast,cmac,cmp,cms,comp,ct,des,dsa,dtls,ec2m,gost,idea,md4,mdc2} \
        no-{nextprotoneg,ocb,psk,quic,rc2,rc4,rmd160,scrypt,seed,siphash,siv,slh-dsa,sm2,sm3,sm4,srp,srtp} \
        no-{ts,ui-console,whirlpool}
    make -j "$(cores)" build_libs
    install_headers openssl "$source"/include/openssl/*.h include/openssl/*.h
    cp libcrypto.a libssl.a "$prefix/lib/"
    describe libcrypto "-lcrypto -ldl -pthread"
    describe libssl -lssl
    describe openssl "-lssl -lcrypto -ldl -pthread"
}

recipe_pcre2() {
    with_cmake -DPCRE2_SUPPORT_JIT=ON -DHAVE_VISIBILITY=OFF \
        -DPCRE2_{BUILD_{PCRE2GREP,TESTS},SUPPORT_LIB{BZ2,EDIT,READLINE,Z}}=OFF
    describe libpcre2-8 -lpcre2-8 -DPCRE2_STATIC
}

recipe_utf8proc() {
    from_files utf8proc -DUTF8PROC_STATIC "$source/utf8proc.c"
    install_headers . "$source/utf8proc.h"
    describe libutf8proc -lutf8proc -DUTF8PROC_STATIC
}

recipe_zlib() {
    install_headers . "$source"/{zconf,zlib}.h
    from_files z -DHAVE_UNISTD_H "$source"/*.c
    describe zlib -lz
}
