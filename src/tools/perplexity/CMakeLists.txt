trit_layer(perplexity USES engine)
