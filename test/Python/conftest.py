import os

os.environ["PW_VERIFY"] = "1"
os.environ["PW_CACHE_DIR"] = ""
# The tests run side by side, and some start processes that must find the package.
os.environ["OMP_WAIT_POLICY"] = "passive"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["PYTHONPATH"] = os.path.abspath(os.path.join(__file__, "../../../build/python"))
