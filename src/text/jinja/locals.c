/* jinja2 decides before it runs which variables belong to a block. One that the block sets before
 * any other use, outside any `if`, and that no block around it mentions, starts out undefined. It
 * then hides the input of that name even from inner blocks that run earlier. This pass writes that
 * assignment into the tree. */
#include "text/jinja/syntax.h"

struct block {
    struct vm *vm;
    struct jinja_node **body;
    struct jinja_node *parameters; /* or a loop's targets */
    struct dict mentioned;         /* by the block itself, not by those inside it */
    struct block *outer, *inner, *next;
};

enum use { USE_SET, USE_OTHER /* read, or set in a branch */ };

static void declare(struct block *b, const struct jinja_node *variable)
{
    struct jinja_node *nodes = vm_alloc(b->vm, 3, sizeof *nodes);
    nodes[0] =
        (struct jinja_node){.kind = NODE_SET, .a = &nodes[1], .b = &nodes[2], .next = *b->body};
    nodes[1] = (struct jinja_node){.kind = NODE_NAME, .name = variable->name};
    nodes[2] = (struct jinja_node){.kind = NODE_CONSTANT, .value = value_undefined(variable->name)};
    *b->body = nodes;
}

static void mention(struct block *b, const struct jinja_node *variable, enum use use)
{
    struct value name = value_string(text_of_span(variable->name));
    for (const struct block *around = b; around; around = around->outer)
        if (dict_find(b->vm, &around->mentioned, name))
            return;
    dict_set(b->vm, &b->mentioned, name, value_none());
    if (use == USE_SET)
        declare(b, variable);
}

static void add_inner(struct block *b, struct jinja_node **body, struct jinja_node *parameters)
{
    struct block *inner = vm_new(b->vm, struct block);
    *inner = (struct block){b->vm, body, parameters, .outer = b, .next = b->inner};
    b->inner = inner;
}

static void visit_all(struct block *b, struct jinja_node *first, enum use use);

/* `use` is that of a name here, or for a statement, that of a name it sets. */
static void visit(struct block *b, struct jinja_node *node, enum use use)
{
    switch (node->kind) {
    case NODE_NAME:
        mention(b, node, use);
        break;
    case NODE_TUPLE:
        visit_all(b, node->a, use);
        break;
    case NODE_SET:
        visit_all(b, node->b, USE_OTHER);
        visit_all(b, node->a, use);
        break;
    case NODE_IF:
        for (; node; node = node->c) {
            visit_all(b, node->a, USE_OTHER);
            visit_all(b, node->b, USE_OTHER);
        }
        break;
    case NODE_FOR:
        visit_all(b, node->b->a, USE_OTHER);
        add_inner(b, &node->c, node->a);
        add_inner(b, &node->d, NULL);
        break;
    case NODE_MACRO:
        mention(b, node, use);
        add_inner(b, &node->b, node->a);
        break;
    case NODE_CAPTURE:
        add_inner(b, &node->a, NULL);
        break;
    default:
        visit_all(b, node->a, USE_OTHER);
        visit_all(b, node->b, USE_OTHER);
        visit_all(b, node->c, USE_OTHER);
        visit_all(b, node->d, USE_OTHER);
    }
}

static void visit_all(struct block *b, struct jinja_node *first, enum use use)
{
    vm_enter(b->vm);
    for (struct jinja_node *node = first; node; node = node->next) {
        b->vm->line = node->line;
        visit(b, node, use);
    }
    vm_leave(b->vm);
}

static void visit_block(struct block *b)
{
    for (const struct jinja_node *p = b->parameters; p && p->kind == NODE_ARGUMENT; p = p->next)
        mention(b, p, USE_OTHER);
    visit_all(b, b->parameters, USE_OTHER);
    visit_all(b, *b->body, USE_SET);
    for (struct block *inner = b->inner; inner; inner = inner->next)
        visit_block(inner);
}

void declare_locals(struct vm *vm, struct jinja_node **statements)
{
    visit_block(&(struct block){.vm = vm, .body = statements});
}
