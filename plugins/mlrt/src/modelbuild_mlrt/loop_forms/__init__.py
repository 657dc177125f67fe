"""Other ways to run a loop than a step at a time in the bytecode.

| Form | The loop is | It suits |
|---|---|---|
| `whole` | One library function | Tiny steps, whose time would all go to the interpreter |
| `vectorized` | The same, with each op done for all rows at once | A `map_fn` of tiny steps |
| `pipelined` | An `async_while` | Heavy steps, of which much does not wait for the step before |

`mlrt.compile` offers the forms, in a module of their own. `mlrt.lower` chooses among them, so recorded costs
can change the choice without changing the module that they were recorded for.
"""

WHOLE, VECTORIZED, PIPELINED = "whole", "vectorized", "pipelined"

# A form is a function that takes and gives what its loop does. These are its attributes.
FORM = "_form"
#: The name of the loop's body.
REPLACES = "_replaces"
#: The estimated cost of one step.
STEP_COST = "_step_cost"
