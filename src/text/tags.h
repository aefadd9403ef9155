/* The markup that chat templates and models use for thoughts, tool calls and tools' results. */
#ifndef TRIT_TEXT_TAGS_H
#define TRIT_TEXT_TAGS_H

#define THINK_OPEN "<think>"
#define THINK_CLOSE "</think>"
#define CALL_OPEN "<tool_call>"
#define CALL_CLOSE "</tool_call>"
#define RESULT_OPEN "<tool_response>"
#define RESULT_CLOSE "</tool_response>"

/* These belong to the XML-parameter format. A name and a '>' follow each opening. */
#define FUNCTION_OPEN "<function="
#define FUNCTION_CLOSE "</function>"
#define PARAMETER_OPEN "<parameter="
#define PARAMETER_CLOSE "</parameter>"

#endif
