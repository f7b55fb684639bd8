name: other_streams
description: Two streams that played no part in the design of `pacda update`, with 100 labels a batch.
seed: 0
task:
  name: suite
  # Dropped columns are identifiers, or leak the label.
  tasks:
    - <<: &stream {name: stream, dataset: shifts, batches: 10, source_batches: 2, max_rows: 1000, labels_per_batch: 100}
      title: rain  # Australian Bureau of Meteorology; compiled by Williams and Young
      file: weatherAUS.csv.zip
      label: RainTomorrow
      time: Date
      drop: [RISK_MM]
    - <<: *stream
      title: hotel  # Antonio, de Almeida and Nunes, 2019
      file: hotel_bookings.csv.zip
      label: is_canceled
      time: reservation_status_date  # when the outcome became known. The file's own order is largely by label.
      drop: [reservation_status, assigned_room_type, booking_changes,
        required_car_parking_spaces, country, arrival_date_year, agent, company]
algorithms:
  - {name: AutoAdapt, label: Frozen, stream: frozen}
  - {name: AutoAdapt, label: Refit, stream: refit}
  - {name: AutoAdapt, label: Update, stream: update}
