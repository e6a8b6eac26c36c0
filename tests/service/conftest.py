import pytest


def pytest_generate_tests(metafunc):
    """Each test runs on both databases, unless its module sets `DATABASES`."""
    if "database_url" in metafunc.fixturenames:
        databases = getattr(metafunc.module, "DATABASES", ["sqlite", "postgresql"])
        metafunc.parametrize("database_url", databases, indirect=True)


@pytest.fixture
def database_url(request):
    return request.getfixturevalue(f"{request.param}_url")
