a passenger is in every audience whose rule holds:
  given:
    dm.passenger_tags:
      - {passenger_id: a, tag: spend_tier, value: high}
      - {passenger_id: a, tag: favorite_cabin, value: Business}
      - {passenger_id: a, tag: frequent_flyer, value: yes}
      - {passenger_id: b, tag: spend_tier, value: medium}
      - {passenger_id: b, tag: favorite_cabin, value: Economy}
      - {passenger_id: b, tag: frequent_flyer, value: yes}
      - {passenger_id: c, tag: spend_tier, value: low}
      - {passenger_id: c, tag: favorite_cabin, value: Economy}
  expect:
    - {audience: high_spenders, passenger_id: a}
    - {audience: business_travellers, passenger_id: a}
    - {audience: upgrade_candidates, passenger_id: b}

no tags give no rows:
  expect: []
