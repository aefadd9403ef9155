trit_layer(model USES compute PACKAGES libpcre2-8)
