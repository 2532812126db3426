&soil
  conductivity = {{conductivity}}
  exchange = {{exchange:D16.8}}
  absorptance = {{absorptance:F8.6}}
  heat_capacity = {{heat_capacity}}
  deep_temperature = 11.0
/
