import os

# Verify after every pass, and keep the user's cache out of it.
os.environ["PW_VERIFY"] = "1"
os.environ["PW_CACHE_DIR"] = ""
