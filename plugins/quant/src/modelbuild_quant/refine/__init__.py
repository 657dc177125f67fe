"""Steps that win back accuracy. Each is one file that defines a `Refinement`; `refiner.py` lists them."""
