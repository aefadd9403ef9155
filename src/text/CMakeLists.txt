trit_layer(text USES format PACKAGES libpcre2-8 libutf8proc)
