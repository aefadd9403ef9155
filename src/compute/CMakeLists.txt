trit_layer(compute USES format)
