import os

# These tests run and inspect programs of real size, as users get them.
del os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"], os.environ["PJRT_NPROC"]
os.environ["JAX_NUM_CPU_DEVICES"] = "1"
