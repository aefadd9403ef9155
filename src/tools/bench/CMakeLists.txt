trit_layer(bench USES console engine)
