/* A tokenizer as GGUF metadata: the reverse of tokenizer_gguf.c. */
#ifndef TRIT_TEXT_TOKENIZER_TOKENIZER_EXPORT_H
#define TRIT_TEXT_TOKENIZER_TOKENIZER_EXPORT_H

#include "format/gguf_writer.h"
#include "text/tokenizer/tokenizer.h"

/* With the chat template. Fillers bring the list of tokens up to `vocabulary`. */
int tokenizer_export(const struct tokenizer *t, size_t vocabulary, struct gguf_writer *w,
                     struct trit_error *err);

#endif
