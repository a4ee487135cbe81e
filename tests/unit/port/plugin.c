/* A shared library for load_symbol to find. */
extern const int plugin_answer;
const int plugin_answer = 42;
