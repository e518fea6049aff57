"""What all records share."""

import pytest

from poolsweep.model.spec.fleet import PoolSpec


def test_a_copy_forgets_what_was_worked_out_for_the_original():
    spec = PoolSpec(sizes=["Standard_D2s_v5"], max=1)
    [size] = spec.sizes
    template = spec.vm_template(size)

    assert spec.replace(setup="make").vm_template(size).setup == "make"
    assert template.hash != template.replace(setup="make").hash
    assert spec == PoolSpec(sizes=["Standard_D2s_v5"], max=1)


def test_a_copy_refuses_an_unknown_field():
    with pytest.raises(TypeError, match="PoolSpec has no field maximum"):
        PoolSpec(sizes=["Standard_D2s_v5"], max=1).replace(maximum=2)
