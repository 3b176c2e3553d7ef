from tests.python.cli.training_fixtures import lamina_command, stripes, train  # noqa: F401
