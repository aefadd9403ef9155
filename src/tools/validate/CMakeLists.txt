trit_layer(validate USES console engine hub)
