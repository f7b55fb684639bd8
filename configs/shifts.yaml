name: shifts
description: Natural shifts of place, time, device or language, in 33 tasks on 16 public data sets.
seed: 0
task:
  name: suite
  # Dropped columns are identifiers, or leak the label.
  tasks:
    - <<: &public {name: domains, dataset: shifts, max_rows: 8000}
      title: adult  # Becker and Kohavi, 1996; UCI
      file: adult-train.csv
      names: [age, workclass, fnlwgt, education, education_num, marital_status, occupation, relationship, race, sex,
        capital_gain, capital_loss, hours_per_week, native_country, income]
      label: income
      drop: [fnlwgt, relationship]
      domains:
        male: {column: sex, values: [Male]}
        female: {column: sex, values: [Female]}
        private: {column: workclass, values: [Private]}
        government: {column: workclass, values: [Federal-gov, State-gov, Local-gov]}
      pairs: [male->female, private->government]
    - <<: *public
      title: bank  # Moro, Cortez and Rita, 2014; UCI
      file: bank-full.csv
      label: y
      drop: [duration, month, day]
      domains: {2008: {rows: [1, 24397]}, 2009: {rows: [24398, 37633]}, 2010: {rows: [37634, 40004]}}
      pairs: [2008->2009, 2009->2010]
    - <<: *public
      title: beijing  # Liang et al., 2015; UCI
      file: pollution.csv
      label: pm2.5
      positive_above: 75
      drop: ['No', year, month, day]
      domains:
        summer: {column: month, values: [6, 7, 8]}
        winter: {column: month, values: [12, 1, 2]}
        2010: {column: year, values: [2010]}
        2014: {column: year, values: [2014]}
      pairs: [summer->winter, 2010->2014]
    - <<: *public
      title: credit  # Yeh and Lien, 2009; UCI
      file: credit-card-clients.csv
      label: default payment
      categorical: [SEX, MARRIAGE]
      domain: EDUCATION
      domains: {graduate: 1, high_school: 3}
      pairs: [graduate->high_school]
    - <<: *public
      title: dutch  # Statistics Netherlands, 2001; prepared by Le Quy et al., 2022
      file: dutch.csv
      label: occupation
      categorical: [household_position, household_size, prev_residence_place, citizenship, country_birth,
        economic_status, cur_eco_activity, marital_status]
      domain: sex
      domains: [male, female]
      pairs: [male->female]
    - <<: *public
      title: electricity  # Harries, 1999; Gama et al., 2004
      file: elec.csv
      label: class
      domains: {early: {rows: [1, 17424]}, middle: {rows: [17425, 31368]}, late: {rows: [31369, 45312]}}
      pairs: [early->late, middle->late]
    - <<: *public
      title: gas  # Vergara et al., 2012; UCI
      label: 1
      drop: [2]  # the concentration
      files: {batch1: batch1.dat, batch2: batch2.dat, batch6: batch6.dat, batch9: batch9.dat}
      pairs: [batch1->batch2, batch1->batch6, batch6->batch9]
    - <<: *public
      title: hotel  # Antonio, de Almeida and Nunes, 2019
      file: hotel_bookings.csv.zip
      label: is_canceled
      drop: [reservation_status, reservation_status_date, assigned_room_type, booking_changes,
        required_car_parking_spaces, country, arrival_date_year, agent, company]
      domain: hotel
      domains: {city: City Hotel, resort: Resort Hotel}
      pairs: [city->resort, resort->city]
    - <<: *public
      title: mushroom  # Schlimmer, 1987; UCI
      file: mushrooms.csv
      label: type
      domain: stalk_shape
      domains: {enlarging: e, tapering: t}
      pairs: [enlarging->tapering, tapering->enlarging]
    - <<: *public
      title: occupancy  # Candanedo and Feldheim, 2016; UCI
      label: Occupancy
      drop: [date]
      files: {first: datatraining.txt, later: datatest2.txt}
      pairs: [first->later]
    - <<: *public
      title: promise  # Jureczko and Madeyski, 2010
      label: bug
      positive_above: 0
      drop: [name, version, name.1]
      files:
        ant: ant-1.7.csv
        camel: camel-1.6.csv
        poi: poi-3.0.csv
        lucene: lucene-2.4.csv
        xalan: xalan-2.6.csv
        jedit: jedit-4.1.csv
      pairs: [ant->camel, poi->lucene, xalan->jedit]
    - <<: *public
      title: rain  # Australian Bureau of Meteorology; compiled by Williams and Young
      file: weatherAUS.csv.zip
      label: RainTomorrow
      drop: [Date, RISK_MM]
      domain: Location
      domains: [Sydney, Perth, Melbourne, Darwin, Brisbane, Hobart]
      pairs: [Sydney->Perth, Melbourne->Darwin, Brisbane->Hobart]
    - <<: *public
      title: student  # Cortez and Silva, 2008; UCI
      file: student_por_new.csv
      label: class
      drop: [G1, G2]
      domain: school
      domains: [GP, MS]
      pairs: [GP->MS]
    - <<: *public
      title: sentences  # Kotzias, Denil, de Freitas and Smyth, 2015; UCI
      names: [text, label]
      label: label
      text: text
      files: {amazon: amazon_sentences.txt, imdb: imdb_sentences.txt, yelp: yelp_sentences.txt}
      pairs: [amazon->yelp, imdb->amazon, yelp->imdb]
    - <<: *public
      title: spam  # Almeida, Gómez Hidalgo and Yamakami, 2011; Alberto, Lochter and Almeida, 2015; UCI
      label: type
      text: text
      positive: spam
      # Only the text and the label are in both files, so no other column is used.
      files:
        sms: sms_spam.csv
        youtube: {file: Youtube-Spam-Dataset.csv, rename: {CONTENT: text, CLASS: type}, classes: {0: ham, 1: spam}}
      pairs: [sms->youtube, youtube->sms]
    - <<: *public
      title: nusax  # Winata et al., 2023
      label: label
      text: text
      drop: [id]
      files:
        indonesian: indonesian_train.csv
        javanese: javanese_test.csv
        buginese: buginese_test.csv
        english: english_train.csv
        indonesian_test: indonesian_test.csv
      pairs: [indonesian->javanese, indonesian->buginese, english->indonesian_test]
algorithms:
  - {name: sklearn.linear_model.LogisticRegression, label: Logistic, params: {max_iter: 1000}}
  # HistGradientBoostingClassifier. Of a text, it sees the source's 500 commonest terms.
  - {name: pacda.experiment.boosting.boosting, label: Boosting}
  - AutoAdapt
