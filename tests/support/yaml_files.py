from ruamel.yaml import YAML


def load_yaml_file(path):
    return YAML(typ="safe", pure=True).load(path)
