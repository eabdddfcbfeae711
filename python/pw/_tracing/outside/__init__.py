"""What a traced function reads from outside: its closure, its module's globals, and the objects that they lead to.

Before a trace, `survey` follows the `uses` in the function's bytecode through the user's objects, and makes a guard for
each place that the function may read. The trace serves a later call only if all guards hold, which the binding checks.
A function that changes what it reads, or that draws random numbers, is traced at every call.
"""
