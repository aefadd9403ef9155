#include "text/jinja/jinja.h"

#include <stdlib.h>

#include "text/jinja/eval.h"

struct jinja {
    struct arena arena;
    const struct jinja_node *statements;
};

struct compilation {
    struct span source;
    const struct jinja_node *statements;
};

static void compile(struct vm *vm, void *user)
{
    struct compilation *job = user;
    job->statements = jinja_parse(vm, job->source);
}

int jinja_compile(struct jinja **out, struct span source, struct trit_error *err)
{
    struct jinja *jinja = calloc(1, sizeof *jinja);
    if (!jinja)
        return fail_nomem(err);
    struct vm vm = {0};
    struct compilation job = {.source = source};
    int rc = vm_run(&vm, compile, &job, err);
    *jinja = (struct jinja){vm.arena, job.statements};
    if (rc) {
        jinja_free(jinja);
        return rc;
    }
    *out = jinja;
    return 0;
}

void jinja_free(struct jinja *jinja)
{
    if (jinja)
        arena_free(&jinja->arena);
    free(jinja);
}

struct rendering {
    const struct jinja *jinja;
    const struct jinja_input *input;
    struct text out;
};

static void define_variables(struct renderer *r, struct value object)
{
    for (size_t i = 0; object.kind == VALUE_DICT && i < object.dict->count; i++)
        scope_set(r, text_span(object.dict->keys[i].text), object.dict->values[i]);
}

static void render(struct vm *vm, void *user)
{
    struct rendering *job = user;
    const struct jinja_input *input = job->input;
    struct renderer r = {
        .vm = vm,
        .arguments = vm_alloc(vm, JINJA_MAX_ARGUMENTS, sizeof(struct argument)),
    };
    struct jinja_scope top;
    scope_open(&r, &top, NULL);
    define_variables(&r, value_from_json(vm, input->data, true, input));
    define_variables(&r, value_from_json(vm, input->constants, false, NULL));
    job->out = exec_captured(&r, job->jinja->statements);
    if (!job->out.marks)
        job->out.marks = vm_alloc(vm, job->out.size, 1);
}

int jinja_render(const struct jinja *jinja, const struct jinja_input *input, struct bytes *text,
                 struct bytes *marks, struct trit_error *err)
{
    struct vm vm = {0};
    struct rendering job = {.jinja = jinja, .input = input};
    int rc = vm_run(&vm, render, &job, err);
    if (!rc) {
        bytes_append(text, job.out.data, job.out.size);
        bytes_append(marks, job.out.marks, job.out.size);
        if (text->failed || marks->failed)
            rc = fail_nomem(err);
    }
    arena_free(&vm.arena);
    return rc;
}
