import pytest


@pytest.fixture
def store(each_store):
    return each_store
