import pytest


@pytest.fixture
def imis(request):
    """An iMIS EMS site with 1,200 members: three pages. Parametrize it indirectly for "2017"."""
    from datastation.demo.association import Association
    from datastation.demo.imis_simulator import ImisSimulator

    with ImisSimulator(Association(1200), getattr(request, "param", "ems")) as site:
        yield site
