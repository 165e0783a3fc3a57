import sys

from t2t_jax.cli.main import main

sys.exit(main())
