from tests.test_examples import output_of


def test_the_port_of_the_cpp_example_is_proved(torch, emulator):
    output = output_of("port_extension.py")
    assert "PASS: channel_gate (" in output and "cpu-fallback" not in output
    assert output.count("PASS: ChannelGateLayer against") == 2
    assert "FAIL: ChannelGateLayer against" in output and "channel_gate_layer.cu:19" in output
