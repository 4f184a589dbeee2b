-- Listed as a tour of the world, so that neighbours in the list are a plausible flight apart.
CREATE TEMP TABLE tour (stop, code, name, name_ru, city, city_ru, country, country_ru, longitude, latitude, timezone)
ON COMMIT DROP AS VALUES
    (0, 'DUB', 'Dublin', 'Дублин', 'Dublin', 'Дублин', 'Ireland', 'Ирландия', -6.27, 53.42, 'Europe/Dublin'),
    (1, 'LHR', 'Heathrow', 'Хитроу', 'London', 'Лондон', 'United Kingdom', 'Великобритания', -0.46, 51.47, 'Europe/London'),
    (2, 'MAD', 'Barajas', 'Барахас', 'Madrid', 'Мадрид', 'Spain', 'Испания', -3.56, 40.47, 'Europe/Madrid'),
    (3, 'NCE', 'Côte d''Azur', 'Лазурный Берег', 'Nice', 'Ницца', 'France', 'Франция', 7.22, 43.66, 'Europe/Paris'),
    (4, 'ZRH', 'Zürich', 'Цюрих', 'Zürich', 'Цюрих', 'Switzerland', 'Швейцария', 8.55, 47.46, 'Europe/Zurich'),
    (5, 'OSL', 'Gardermoen', 'Гардермуэн', 'Oslo', 'Осло', 'Norway', 'Норвегия', 11.10, 60.19, 'Europe/Oslo'),
    (6, 'FCO', 'Fiumicino', 'Фьюмичино', 'Rome', 'Рим', 'Italy', 'Италия', 12.25, 41.80, 'Europe/Rome'),
    (7, 'LED', 'Pulkovo', 'Пулково', 'Saint Petersburg', 'Санкт-Петербург', 'Russia', 'Россия', 30.26, 59.80, 'Europe/Moscow'),
    (8, 'IST', 'Istanbul', 'Стамбул', 'Istanbul', 'Стамбул', 'Türkiye', 'Турция', 28.74, 41.26, 'Europe/Istanbul'),
    (9, 'CAI', 'Cairo', 'Каир', 'Cairo', 'Каир', 'Egypt', 'Египет', 31.41, 30.12, 'Africa/Cairo'),
    (10, 'DXB', 'Dubai', 'Дубай', 'Dubai', 'Дубай', 'United Arab Emirates', 'ОАЭ', 55.36, 25.25, 'Asia/Dubai'),
    (11, 'TAS', 'Tashkent', 'Ташкент', 'Tashkent', 'Ташкент', 'Uzbekistan', 'Узбекистан', 69.28, 41.26, 'Asia/Tashkent'),
    (12, 'DEL', 'Indira Gandhi', 'Индира Ганди', 'Delhi', 'Дели', 'India', 'Индия', 77.10, 28.57, 'Asia/Kolkata'),
    (13, 'KTM', 'Tribhuvan', 'Трибхуван', 'Kathmandu', 'Катманду', 'Nepal', 'Непал', 85.36, 27.70, 'Asia/Kathmandu'),
    (14, 'XIY', 'Xianyang', 'Сяньян', 'Xi''an', 'Сиань', 'China', 'Китай', 108.75, 34.45, 'Asia/Shanghai'),
    (15, 'ICN', 'Incheon', 'Инчхон', 'Seoul', 'Сеул', 'South Korea', 'Южная Корея', 126.45, 37.47, 'Asia/Seoul'),
    (16, 'HND', 'Haneda', 'Ханэда', 'Tokyo', 'Токио', 'Japan', 'Япония', 139.78, 35.55, 'Asia/Tokyo'),
    (17, 'BKK', 'Suvarnabhumi', 'Суварнабхуми', 'Bangkok', 'Бангкок', 'Thailand', 'Таиланд', 100.75, 13.68, 'Asia/Bangkok'),
    (18, 'SIN', 'Changi', 'Чанги', 'Singapore', 'Сингапур', 'Singapore', 'Сингапур', 103.99, 1.35, 'Asia/Singapore'),
    (19, 'SYD', 'Kingsford Smith', 'Кингсфорд Смит', 'Sydney', 'Сидней', 'Australia', 'Австралия', 151.18, -33.95, 'Australia/Sydney'),
    (20, 'AKL', 'Auckland', 'Окленд', 'Auckland', 'Окленд', 'New Zealand', 'Новая Зеландия', 174.79, -37.01, 'Pacific/Auckland'),
    (21, 'NAN', 'Nadi', 'Нанди', 'Nadi', 'Нанди', 'Fiji', 'Фиджи', 177.44, -17.76, 'Pacific/Fiji'),
    (22, 'HNL', 'Honolulu', 'Гонолулу', 'Honolulu', 'Гонолулу', 'United States', 'США', -157.92, 21.32, 'Pacific/Honolulu'),
    (23, 'NUL', 'Nulato', 'Нулато', 'Nulato', 'Нулато', 'United States', 'США', -158.07, 64.73, 'America/Anchorage'),
    (24, 'YVR', 'Vancouver', 'Ванкувер', 'Vancouver', 'Ванкувер', 'Canada', 'Канада', -123.18, 49.19, 'America/Vancouver'),
    (25, 'SFO', 'San Francisco', 'Сан-Франциско', 'San Francisco', 'Сан-Франциско', 'United States', 'США', -122.38, 37.62, 'America/Los_Angeles'),
    (26, 'MEX', 'Benito Juárez', 'Бенито Хуарес', 'Mexico City', 'Мехико', 'Mexico', 'Мексика', -99.07, 19.44, 'America/Mexico_City'),
    (27, 'GRU', 'Guarulhos', 'Гуарульюс', 'São Paulo', 'Сан-Паулу', 'Brazil', 'Бразилия', -46.47, -23.43, 'America/Sao_Paulo'),
    (28, 'BOG', 'El Dorado', 'Эль-Дорадо', 'Bogotá', 'Богота', 'Colombia', 'Колумбия', -74.15, 4.70, 'America/Bogota'),
    (29, 'ORD', 'O''Hare', 'О''Хара', 'Chicago', 'Чикаго', 'United States', 'США', -87.90, 41.98, 'America/Chicago'),
    (30, 'YUL', 'Trudeau', 'Трюдо', 'Montréal', 'Монреаль', 'Canada', 'Канада', -73.74, 45.47, 'America/Toronto'),
    (31, 'KEF', 'Keflavík', 'Кеблавик', 'Reykjavík', 'Рейкьявик', 'Iceland', 'Исландия', -22.61, 63.99, 'Atlantic/Reykjavik');

INSERT INTO bookings.airports_data
SELECT
    code,
    jsonb_build_object('en', name, 'ru', name_ru),
    jsonb_build_object('en', city, 'ru', city_ru),
    jsonb_build_object('en', country, 'ru', country_ru),
    point(longitude, latitude),
    timezone
FROM tour;
